site_name: fairloop
site_dir: out/site
use_directory_urls: false
theme:
  name: material
  font: false  # so that the site asks nothing of other hosts
  features: [content.code.copy, navigation.sections]
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            heading_level: 3
            show_root_heading: true
            show_signature: false
            show_source: false
            docstring_section_style: list
            docstring_options: {warn_unknown_params: false}
            filters: ["!^_"]
markdown_extensions:
  - pymdownx.superfences
  - toc: {permalink: true}
validation:
  omitted_files: warn
  anchors: warn
nav:
  - index.md
  - guide.md
  - glossary.md
  - For a service: [auditing.md, goals.md, labels.md, logs.md, clicks.md, shipping.md]
  - For a study: [simulating.md, reproducing.md, extending.md]
  - Reference: [strategies.md, metrics.md, data.md, scale.md, api.md, performance.md, architecture.md]
