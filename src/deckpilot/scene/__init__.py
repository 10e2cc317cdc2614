"""The renderer: people in rooms and streets, as the AI-deck's camera would see them."""
