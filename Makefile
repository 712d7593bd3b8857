.PHONY: demo test lint

demo:
	@scripts/with-env hoi demo --out out/demo.mp4

test:
	@OMP_NUM_THREADS=1 scripts/with-env pytest --numprocesses auto --maxprocesses 4 --dist loadfile

lint:
	@scripts/with-env sh -ec 'ruff check; ruff format --check; mypy; lint-imports --no-cache'
