"""The owner's side of a service: it is the service's client, and the supervisor is its manager."""
