"""`python -m deckpilot`, which is how `torchrun` starts it."""

from deckpilot.cli.main import main

if __name__ == "__main__":
    main()
