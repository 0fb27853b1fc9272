class ResponsesWriter:
    pass
