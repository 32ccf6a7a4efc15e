"""The gate as a step of a GitHub Actions job."""
