# Runs Warren and rebuilds it on save; see docs/development.md.
#
#   tilt up                   the chart if the context is a local cluster, otherwise the fleet
#   tilt up -- --on=fleet     a hub, three spokes, simulators and samples, as plain processes
#   tilt up -- --on=cluster   the chart, with live update
#   tilt up -- --observe      the fleet, with Prometheus, Tempo and Grafana; needs Docker

version_settings(check_updates=False, constraint='>=0.33.0')
analytics_settings(enable=False)
# A first build from an empty Go cache takes minutes.
ci_settings(timeout='20m')

config.define_string('on', usage='fleet or cluster')
config.define_string('fleet-port', usage='the loopback port on which the fleet takes orders')
config.define_bool('observe', usage='also run Prometheus, Tempo and Grafana beside the fleet')
settings = config.parse()

SOURCES = ['cmd', 'pkg', 'config/config.go', 'config/crd', 'go.mod', 'go.sum']
NOT_SOURCES = ['**/*_test.go', '**/testdata']
NAMESPACE = 'warren-system'


def on_fleet():
    port = int(settings.get('fleet-port', '10351'))
    url = 'http://127.0.0.1:%d' % port
    order = 'curl --silent --show-error --fail-with-body --noproxy 127.0.0.1 --request POST ' + url

    if settings.get('observe'):
        if port != 10351:
            fail('--observe needs the default --fleet-port, which observability/local/prometheus.yaml names')
        docker_compose('observability/compose.yaml')
        dc_resource('grafana', links='http://127.0.0.1:3000', labels='observability')
        dc_resource('prometheus', links='http://127.0.0.1:9090', labels='observability')
        dc_resource('tempo', labels='observability')

    local_resource(
        'fleet',
        cmd='go build -o bin/demo ./e2e/demo',
        serve_cmd=['bin/demo', '--serve=%d' % port] + (['--observe'] if settings.get('observe') else []),
        readiness_probe=probe(period_secs=1, http_get=http_get_action(host='127.0.0.1', port=port, path='/ready')),
        labels='fleet',
    )
    local_resource('warren', cmd=order + '/restart', deps=SOURCES, ignore=NOT_SOURCES, resource_deps=['fleet'], labels='warren')
    local_resource(
        'samples',
        cmd=order + '/samples && bin/fleet/warren status --kubeconfig bin/fleet/kubeconfig',
        deps=['config/samples'],
        resource_deps=['warren'],
        labels='fleet',
    )
    for replica in ['warren-0', 'warren-1', 'warren-2']:
        local_resource(
            replica,
            serve_cmd=['tail', '-n', '+1', '-F', 'bin/fleet/%s.log' % replica],
            links=[link('%s/replicas/%s/%s' % (url, replica, page), page) for page in ['metrics', 'log']],
            resource_deps=['fleet'],
            labels='warren',
        )


def on_cluster():
    local_resource(
        'build',
        cmd='go build -o bin/tilt/warren ./cmd/warren',
        env={'CGO_ENABLED': '0', 'GOOS': 'linux'},
        deps=SOURCES,
        ignore=NOT_SOURCES,
    )
    docker_build(
        'localhost/warren',
        '.',
        dockerfile='hack/tilt/Dockerfile',
        live_update=[sync('bin/tilt/warren', '/app/warren'), run('kill "$(cat /app/pid)"')],
    )
    k8s_yaml(encode_yaml({'apiVersion': 'v1', 'kind': 'Namespace', 'metadata': {'name': NAMESPACE}}))
    k8s_yaml(helm('charts/warren', name='warren', namespace=NAMESPACE, values='hack/tilt/values.yaml'))
    k8s_resource(
        'warren',
        port_forwards=port_forward(8080, name='metrics', link_path='/metrics'),
        resource_deps=['build'],
    )
    local_resource(
        'register',
        cmd=['go', 'run', './cmd/warren', 'cluster', 'add', 'local', '--self', '--hub-context', k8s_context()],
        resource_deps=['warren'],
    )


def context_is_local():
    """A context can be given any name, so its server has to be on this machine too."""
    name = k8s_context()
    if not name.startswith(('kind-', 'k3d-')) and name not in ['minikube', 'docker-desktop', 'rancher-desktop', 'orbstack', 'colima']:
        return False
    server = local(
        ['kubectl', 'config', 'view', '--minify', '--context', name, '--output', 'jsonpath={.clusters[0].cluster.server}'],
        quiet=True,
        echo_off=True,
    )
    host = str(server).removeprefix('https://').rsplit(':', 1)[0]
    return host in ['127.0.0.1', 'localhost', '[::1]', '0.0.0.0', 'kubernetes.docker.internal'] or (name == 'minikube' and host.startswith('192.168.'))


target = settings.get('on') or ('cluster' if not settings.get('observe') and context_is_local() else 'fleet')
if target == 'fleet':
    on_fleet()
elif target != 'cluster':
    fail('--on is %r; choose fleet or cluster' % target)
elif context_is_local():
    on_cluster()
else:
    fail('context %r is not a cluster on this machine, so nothing is deployed to it; switch context, or pass --on=fleet' % k8s_context())
