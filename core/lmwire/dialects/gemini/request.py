def write_request(draft):
    raise NotImplementedError
