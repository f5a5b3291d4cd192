def split(kernel):
    return kernel, {}
