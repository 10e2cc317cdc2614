"""Reading other tools' model files. Each front end ends in the same graph."""
