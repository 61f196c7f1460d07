"""Multi-phase conversations with language models, decided by one pure reducer."""
