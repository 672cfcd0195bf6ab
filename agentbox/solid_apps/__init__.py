"""The box as a Solid-OIDC provider for its operator's WebID."""
