class ChatWriter:
    pass
