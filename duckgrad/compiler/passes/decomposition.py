def decomposed(graph):
    return graph
