"""The workload as each library would run it. A module imports only its own library."""
