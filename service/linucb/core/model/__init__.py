"""The model is the fold over the updates topic, which every replica follows."""
