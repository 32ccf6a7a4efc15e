"""A gate's files at one commit, resolved into identities."""
