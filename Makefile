RUN := scripts/in-env
export QUESTION PROVIDER MODEL BASE_URL

.PHONY: demo test lint format env

demo: env  ## Build the sample town's scene; QUESTION="..." also asks a model
	@$(RUN) python scripts/demo.py

test: env
	$(RUN) pytest -n auto --dist loadfile

lint: env
	$(RUN) ruff check .
	$(RUN) ruff format --check .
	MYPYPATH=.build/plugins $(RUN) mypy -p spatialllm

format: env
	$(RUN) ruff format .
	$(RUN) ruff check --fix .

env: .build/env/.ready

.build/env/.ready: environment.yml
	scripts/build-env
