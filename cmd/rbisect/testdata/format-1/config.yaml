version: 1
quiet: true
jobs: 2
max-cache-size: 1GB
