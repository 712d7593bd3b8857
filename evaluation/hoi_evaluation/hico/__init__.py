"""HICO-DET: people, objects and the verbs between them. docs/hico-det.md describes its files and scores."""
