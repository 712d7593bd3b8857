"""Questions that people answer in a browser. `questions.py` says how to add one."""
