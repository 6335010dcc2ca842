"""From a run folder to sentences, charts and the page."""
