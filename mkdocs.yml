site_name: Celery Timeout Lab
site_description: Why Celery time limits fail, shown on real workers, and how to make them hold.
copyright: MIT license. Every result on this site was measured on a real worker and a real Redis.
# LAB_REPOSITORY=owner/name adds the repository and Binder links: see tools/site/repository.py.

theme:
  name: material
  custom_dir: tools/site/theme
  font: false
  favicon: assets/favicon.svg
  icon:
    logo: material/timer-alert-outline
  palette:
    - media: "(prefers-color-scheme: light)"
      scheme: default
      primary: custom
      accent: custom
      toggle: {icon: material/weather-night, name: Switch to dark mode}
    - media: "(prefers-color-scheme: dark)"
      scheme: slate
      primary: custom
      accent: custom
      toggle: {icon: material/weather-sunny, name: Switch to light mode}
  features:
    - content.code.copy
    - navigation.footer
    - navigation.sections
    - navigation.tabs
    - search.highlight

extra_css:
  - assets/theme.css
  - assets/home.css
  - assets/predictions.css
  - assets/lessons.css
  - assets/explorer.css
  - assets/print.css

extra_javascript:
  - assets/accessibility.js
  - {path: assets/lessons.js, type: module}
  - {path: assets/replay-mounts.js, type: module}

hooks:
  - tools/site/hooks.py
watch: [notebooks, recordings]

plugins:
  - search
  - mkdocs-jupyter:
      include: ["*.ipynb"]
      ignore: ["*.md"]  # Or it parses every page, to see whether it is a notebook.
      execute: false
      include_source: true
      custom_template: tools/site/notebook.html.j2
      cache: false
  - mkdocstrings:
      handlers:
        python:
          paths: [., agent]
          options:
            heading_level: 3
            members: false  # A class shows only the members that the page lists.
            separate_signature: true
            show_bases: false
            show_labels: false
            show_root_heading: true
            show_root_full_path: false
            show_signature_annotations: true
            show_source: false
            docstring_section_style: list
            line_length: 76

markdown_extensions:
  # Before attr_list, so that a subcommand's anchor is `#run` and not `#celery-lab-run`.
  - mkdocs-click
  - admonition
  - attr_list
  - def_list
  - footnotes
  - md_in_html
  - tables
  - toc: {permalink: true, toc_depth: 3}
  - pymdownx.details
  - pymdownx.highlight: {linenums_style: pymdownx-inline, line_spans: line}
  - pymdownx.superfences
  - pymdownx.tabbed: {alternate_style: true}
  - pymdownx.snippets:
      base_path: [!relative $config_dir]
      check_paths: true
      dedent_subsections: true

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

not_in_nav: |
  /explorer/*.md

nav:
  - Home: index.md
  - Lessons:
      - The core path:
          - lessons/01-one-second-limit.ipynb
          - lessons/02-timer-on-the-loop.ipynb
          - lessons/03-one-task-stalls-the-worker.ipynb
          - lessons/04-who-catches-the-timeout.ipynb
          - lessons/05-ignored-limits.ipynb
          - lessons/06-retry-is-an-exception.ipynb
          - lessons/07-yielding-on-purpose.ipynb
          - lessons/08-split-fetch-from-parse.ipynb
      - Going further:
          - lessons/09-same-code-two-results.ipynb
          - lessons/10-prefork-is-not-immune.ipynb
          - lessons/11-your-own-timeout.ipynb
          - lessons/12-work-that-outlives-the-limit.ipynb
          - lessons/13-monkey-patching.ipynb
          - lessons/14-revoke-and-redelivery.ipynb
          - lessons/15-choosing-a-pool.ipynb
          - lessons/16-operating-a-worker.ipynb
          - lessons/17-diagnose-your-own-task.ipynb
          - lessons/18-the-guard.ipynb
  - Run it: start.md
  - Explorer: explorer.md
  - Explanations:
      - explain/lineage.md
      - explain/cooperation.md
      - explain/pools.md
      - explain/fixes.md
      - explain/other-systems.md
      - versions.md
  - At work:
      - symptoms.md
      - stuck.md
      - audit.md
      - guard.md
      - cheat-sheet.md
  - Workshop:
      - workshop/index.md
      - workshop/exercises.md
      - workshop/instructors.md
      - workshop/classroom.md
  - Reference:
      - reference/api.md
      - reference/command.md
      - reference/isolation.md
      - reference/findings.md
      - The replay: reference/replay.md
      - reference/saved-runs.md
      - reference/measuring.md
      - architecture.md
