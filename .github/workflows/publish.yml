name: Publish the image

on:
  push:
    tags: ["v[0-9]+.[0-9]+.[0-9]+"]

permissions: {}

concurrency:
  group: publish-${{ github.ref }}

jobs:
  image:
    name: Build and push
    runs-on: ubuntu-latest
    timeout-minutes: 15
    permissions:
      contents: read
      packages: write # the image
    steps:
      - uses: actions/checkout@9c091bb21b7c1c1d1991bb908d89e4e9dddfe3e0 # v7.0.0
        with:
          persist-credentials: false
      - name: Build, and check that the tag is the version
        run: |
          source="$GITHUB_SERVER_URL/$GITHUB_REPOSITORY"
          docker build --tag adoptgate --label "org.opencontainers.image.source=$source" .
          test "$(docker run --rm adoptgate --version)" = "adoptgate, version ${GITHUB_REF_NAME#v}"
      - name: Push
        env:
          REGISTRY: ${{ vars.IMAGE_REGISTRY }}
          TOKEN: ${{ github.token }}
        run: |
          : "${REGISTRY:?Set the variable IMAGE_REGISTRY to the host of the GitHub container registry.}"
          image="$REGISTRY/${GITHUB_REPOSITORY,,}:$GITHUB_REF_NAME"
          docker login "$REGISTRY" --username "$GITHUB_ACTOR" --password-stdin <<<"$TOKEN"
          docker tag adoptgate "$image"
          docker push "$image"
