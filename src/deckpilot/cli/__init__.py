"""The commands: arguments and printing. Each imports what it needs only when it runs."""
