"""One module for each LMS. `load_adapters` imports each module and reads its `ADAPTER`."""
