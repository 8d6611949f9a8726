site_name: riskdiff
strict: true
use_directory_urls: false  # so that the site also opens from a disk
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: material
  font: false  # It would fetch fonts from another host.
  features: [navigation.sections, navigation.footer, content.code.copy]

plugins:
  - search
  - include-markdown
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            heading_level: 3
            show_root_heading: true
            show_source: false
            show_overloads: false
            members_order: source
            separate_signature: true
            docstring_section_style: list

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: {permalink: true}

nav:
  - Home: index.md
  - Start:
      - A scientist's table: estimates.md
      - Patient records: records.md
      - A researcher's sweep: research.md
      - A real catalogue: kepler.md
      - upgrading.md
  - "Reference: your data":
      - tables.md
      - errors.md
      - rules.md
      - files.md
      - series.md
      - arrays.md
      - models.md
      - api.md
  - "Reference: experiments":
      - sweeps.md
      - training.md
      - clusters.md
      - lightning.md
      - extending.md
      - benchmarks.md
      - cohorts.md
  - Method:
      - posterior and xd: posterior.md
      - series-model.md
      - The paper's method: methods.md
      - conditioning.md
      - architecture.md
  - Measurements:
      - results.md
      - performance.md
