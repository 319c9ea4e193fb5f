"""The stages of a check, the rules, and the policy."""
