"""A clock for the rewrite recipe that a busy machine cannot disturb."""


def pretend_seconds(graph):
    """Each convolution costs as much to start as 40,000 operations do."""
    return 1e-9 * (graph.operations(graph.everything) + 40_000 * sum(node.kind == "Conv" for node in graph.nodes))


def time_by_nodes():
    """In a started process. The models are still run, as they would be to be timed."""
    from rewrite import report as rewrite_report

    def latencies(graphs, *arguments, **options):
        assert min(real(graphs, *arguments, **options)) > 0
        return list(map(pretend_seconds, graphs))

    real, rewrite_report.latencies = rewrite_report.latencies, latencies
