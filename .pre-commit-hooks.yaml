- id: derive-check
  name: derive check
  description: Check the derivations in documents, and fail on a wrong claim.
  entry: derive check --quiet --allow-undecided
  language: python
  files: (?i)\.(tex|ltx|latex|md|markdown|mdx|rmd|qmd|rnw|ipynb|html?)$
  # One process, so that a file which another includes is checked only once.
  require_serial: true
