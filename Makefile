.PHONY: demo test lint

demo:
	@scripts/with-env hoi demo --out out/demo.mp4

test:
	@scripts/with-env pytest

lint:
	@scripts/with-env sh -ec 'ruff check; ruff format --check; mypy; lint-imports --no-cache'
