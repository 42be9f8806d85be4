version: "1.0.0"
repositories: [octo/repo]
routing:
  authorizedUsers: [alice]
instance: {name: laptop}
