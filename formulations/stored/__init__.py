"""The stored format: its schema, and what a fingerprint covers."""
