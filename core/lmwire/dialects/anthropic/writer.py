class AnthropicWriter:
    pass
