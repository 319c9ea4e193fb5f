"""The team server: one index, one queue of approvals, one record of installs."""
