"""The AI-deck application: its messages, its C sources and their build."""
