"""The config file and policies: strict YAML in, typed settings or an error with file and line out."""
