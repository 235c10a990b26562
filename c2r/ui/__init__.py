"""The web page of `c2r ui`. Only `layout`, `page` and `server` know Gradio; `workspace` holds the logic."""
