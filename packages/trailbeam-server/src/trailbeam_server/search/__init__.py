"""The one rule by which a pasted value finds tags, messages, publishes and traces. It does no I/O."""
