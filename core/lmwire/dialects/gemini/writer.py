class GeminiWriter:
    pass
