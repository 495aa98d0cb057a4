"""The rules for claims on devices and volumes, which the predicates plugin applies."""
