"""A real Kubernetes control plane on loopback. Tests play the kubelet and Argo's controller."""

import json
import ssl
import subprocess
import threading
from contextlib import ExitStack, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

import httpx

from scheduler.executors.kubernetes.formats.names import EVENTS, JOBS, NODES, PODS, WORKLOADS
from tests.support.servers import Daemon, accepts, program
from tests.support.service import free_port
from tests.support.waiting import until

DEPLOY = Path(__file__).parents[2] / "deploy" / "kubernetes"
ADMIN_TOKEN = "admin-of-the-test"
MERGE = {"Content-Type": "application/merge-patch+json"}
ANYTHING = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
WORKFLOW_KIND = {
    "apiVersion": "apiextensions.k8s.io/v1",
    "kind": "CustomResourceDefinition",
    "metadata": {"name": "workflows.argoproj.io"},
    "spec": {
        "group": "argoproj.io",
        "scope": "Namespaced",
        "names": {"kind": "Workflow", "plural": "workflows"},
        "versions": [
            {"name": "v1alpha1", "served": True, "storage": True}
            | {
                "schema": {
                    "openAPIV3Schema": {
                        "type": "object",
                        "properties": dict.fromkeys(["spec", "status"], ANYTHING),
                    }
                }
            }
        ],
    },
}


class Kubernetes(ExitStack):
    """etcd, the API server, the Job controller and the scheduler, with the shipped RBAC applied."""

    def __init__(self, folder):
        super().__init__()
        self.folder, self.port = folder, free_port()
        self.url = f"https://127.0.0.1:{self.port}"
        self.logs = {}
        """The lines of each container, by `pod/container`."""

    def __enter__(self):
        with ExitStack() as stack:
            self._start(stack)
            self.push(stack.pop_all())
        return self

    def _start(self, stack):
        folder, etcd_port = self.folder, free_port()
        etcd, peer = f"http://127.0.0.1:{etcd_port}", f"http://127.0.0.1:{free_port()}"
        key, self.certificate = folder / "key.pem", folder / "certificate.pem"
        make_key = ["req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=test"]
        make_key += [
            "-addext",
            "subjectAltName=IP:127.0.0.1",
            "-keyout",
            key,
            "-out",
            self.certificate,
        ]
        subprocess.run([program("openssl"), *make_key], check=True, capture_output=True)
        (folder / "tokens.csv").write_text(f"{ADMIN_TOKEN},admin,1,system:masters\n")
        trusting = ssl.create_default_context(cafile=self.certificate)
        headers = {"Authorization": f"Bearer {ADMIN_TOKEN}"}
        self.api = stack.enter_context(
            httpx.Client(
                base_url=self.url, verify=trusting, headers=headers, timeout=60, trust_env=False
            )
        )

        def run(name, is_ready=lambda: True, **flags):
            words = [f"--{flag.replace('_', '-')}={value}" for flag, value in flags.items()]
            log = stack.enter_context((folder / f"{name}.log").open("a"))
            daemon = Daemon([program(name), *words], is_ready=is_ready, stderr=log)
            daemon.start()
            stack.callback(daemon.kill)
            return daemon

        run(
            "etcd",
            lambda: accepts(etcd_port),
            data_dir=folder / "etcd",
            unsafe_no_fsync="true",
            listen_client_urls=etcd,
            advertise_client_urls=etcd,
            listen_peer_urls=peer,
        )
        self.server = run(
            "kube-apiserver",
            self._is_ready,
            etcd_servers=etcd,
            bind_address="127.0.0.1",
            advertise_address="127.0.0.1",
            secure_port=self.port,
            endpoint_reconciler_type="none",
            service_cluster_ip_range="10.0.0.0/24",
            tls_cert_file=self.certificate,
            tls_private_key_file=key,
            token_auth_file=folder / "tokens.csv",
            authorization_mode="RBAC",
            service_account_issuer=self.url,
            service_account_key_file=key,
            service_account_signing_key_file=key,
            kubelet_preferred_address_types="InternalIP",
            disable_admission_plugins="ServiceAccount,TaintNodesByCondition",
        )
        self.admin_kubeconfig = self._kubeconfig("admin", ADMIN_TOKEN)
        self.apply(WORKFLOW_KIND)
        self.kubectl("apply", "-f", DEPLOY / "rbac.yaml")
        self.kubeconfig = self.kubeconfig_of("shunter")
        alone = {"kubeconfig": self.admin_kubeconfig, "secure_port": 0, "leader_elect": "false"}
        alone |= {"kube_api_qps": 500, "kube_api_burst": 500}
        controllers = "job-controller,garbage-collector-controller"
        self.controllers = run("kube-controller-manager", controllers=controllers, **alone)
        self.scheduler = run("kube-scheduler", **alone)
        self.kubelet_port = self._serve_logs(stack, key)

    def _is_ready(self):
        with suppress(httpx.TransportError):
            return self.api.get("/readyz").is_success

    def restart_server(self):
        """Starts the API server again, and its clients, which would back off for a long time."""
        self.server.start()
        for each in (self.controllers, self.scheduler):
            each.kill()
            each.start()

    def kubeconfig_of(self, account):
        token = self.kubectl("create", "token", account, "--namespace=shunter").strip()
        return self._kubeconfig(account, token)

    def _kubeconfig(self, name, token):
        cluster = {"server": self.url, "certificate-authority": str(self.certificate)}
        config = {
            "clusters": [{"name": "test", "cluster": cluster}],
            "users": [{"name": name, "user": {"token": token}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": name}}],
            "current-context": "test",
        }
        (path := self.folder / f"{name}.kubeconfig").write_text(json.dumps(config))
        return str(path)

    def kubectl(self, *words, text=None):
        command = [program("kubectl"), f"--kubeconfig={self.admin_kubeconfig}", *words]
        command.append(f"--cache-dir={self.folder / 'cache'}")
        done = subprocess.run(command, input=text, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def apply(self, manifest):
        self.kubectl("apply", "-f", "-", text=json.dumps(manifest))

    def create(self, manifest, resource=None):
        resource = resource or WORKLOADS[manifest["kind"]]
        return _checked(self.api.post(resource.path("default"), json=manifest))

    def get(self, name, resource=JOBS):
        answer = self.api.get(resource.path("default", name))
        return None if answer.status_code == 404 else _checked(answer)

    def patch(self, name, changes, resource=JOBS, subresource=""):
        path = resource.path("" if resource == NODES else "default", name, subresource)
        return _checked(self.api.patch(path, content=json.dumps(changes), headers=MERGE))

    def delete(self, name, resource=JOBS, **options):
        path, options = (
            resource.path("default", name),
            {"propagationPolicy": "Background"} | options,
        )
        assert self.api.request("DELETE", path, json=options).status_code in (200, 202, 404)

    def list(self, resource, **query):
        return _checked(self.api.get(resource.path("default"), params=query))["items"]

    def events(self, name):
        found = self.list(EVENTS, fieldSelector=f"involvedObject.name={name},source=shunter")
        found.sort(key=lambda each: int(each["metadata"]["resourceVersion"]))
        return [(each["reason"], each["message"]) for each in found]

    # The kubelet's part

    def add_node(self, name, *, cpus=4, memory="16Gi", gpus=0, labels=(), **spec):
        size = {"cpu": str(cpus), "memory": memory, "nvidia.com/gpu": str(gpus), "pods": "110"}
        status = {
            "capacity": size,
            "allocatable": size,
            "conditions": [{"type": "Ready", "status": "True"}],
            "addresses": [{"type": "InternalIP", "address": "127.0.0.1"}],
            "daemonEndpoints": {"kubeletEndpoint": {"Port": self.kubelet_port}},
        }
        node = {"metadata": {"name": name, "labels": dict(labels)}, "spec": spec, "status": status}
        _checked(self.api.post(NODES.path(), json=node))

    def pods(self, job):
        """Returns the Job's pods that have not finished."""
        found = self.list(PODS, labelSelector=f"batch.kubernetes.io/job-name={job}")
        return [pod for pod in found if pod["status"]["phase"] in ("Pending", "Running")]

    def bound_pods(self, job, count=1):
        def bound():
            pods = [pod for pod in self.pods(job) if pod["spec"].get("nodeName")]
            return len(pods) == count and pods

        return until(bound, f"{count} pods of {job} to be bound")

    def set_state(self, pod, phase, **state):
        """Reports the pod's phase, and the same state for each of its containers."""
        common = {"state": state, "ready": False, "restartCount": 0, "imageID": ""}
        containers = pod["spec"]["containers"]
        statuses = [common | {"name": each["name"], "image": each["image"]} for each in containers]
        status = {"status": {"phase": phase, "containerStatuses": statuses}}
        self.patch(pod["metadata"]["name"], status, PODS, "status")

    def end_pod(self, pod, code=0, reason="Error"):
        ended = {"exitCode": code, "reason": reason if code else "Completed"}
        self.set_state(pod, "Failed" if code else "Succeeded", terminated=ended)

    def finish(self, job, code=0, reason="Error", *, count=1):
        for pod in self.bound_pods(job, count):
            self.end_pod(pod, code, reason)

    def let_pods_go(self, job, count=1):
        """Waits until the Job's pods are told to stop, and then stops them."""

        def told():
            pods = [pod for pod in self.pods(job) if "deletionTimestamp" in pod["metadata"]]
            return len(pods) == count and pods

        for pod in until(told, f"the pods of {job} to be deleted"):
            self.end_pod(pod, 143)
            self.delete(pod["metadata"]["name"], PODS, gracePeriodSeconds=0)

    def _serve_logs(self, stack, key):
        logs = self.logs

        class Kubelet(BaseHTTPRequestHandler):
            def do_GET(self):
                url = urlsplit(self.path)
                [since] = parse_qs(url.query).get("sinceTime", [""])
                lines = enumerate(logs.get(url.path.split("/", 3)[-1], []))
                stamped = (f"2030-01-01T00:00:{n // 2:02}.000000000Z {line}" for n, line in lines)
                body = "".join(line for line in stamped if line[:19] >= since[:19]).encode()
                self.send_response(200)
                self.send_header("Content-Length", str(len(body)))
                self.end_headers()
                self.wfile.write(body)

            def log_message(self, *_):
                pass

        server = stack.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), Kubelet))
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(self.certificate, key)
        server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        stack.callback(server.shutdown)
        return server.server_address[1]


def _checked(answer):
    assert answer.is_success, answer.text
    return answer.json()


def container(cpus=1, gpus=0, **requests):
    limits = {"nvidia.com/gpu": str(gpus)} if gpus else {}
    resources = {"requests": {"cpu": str(cpus), **requests}, "limits": limits}
    return {"name": "main", "image": "work", "resources": resources}


def job(name, pool, *, cpus=1, gpus=0, pods=1, pod=(), spec=(), **annotations):
    template = {"containers": [container(cpus, gpus)], "restartPolicy": "Never", **dict(pod)}
    own = {
        "parallelism": pods,
        "completions": pods,
        "backoffLimit": 0,
        "template": {"spec": template},
    }
    return _workload(JOBS, name, pool, own | dict(spec), annotations)


def workflow(name, pool, *, step_cpus=1, spec=(), **annotations):
    own = {"entrypoint": "main", "templates": [{"name": "main", "container": container(step_cpus)}]}
    return _workload(WORKLOADS["Workflow"], name, pool, own | dict(spec), annotations)


def _workload(resource, name, pool, spec, annotations):
    annotations = {f"shunter/{key}": str(value) for key, value in annotations.items()}
    return {
        "apiVersion": resource.api_version,
        "kind": resource.kind,
        "metadata": {"name": name, "labels": {"shunter/pool": pool}, "annotations": annotations},
        "spec": {"suspend": True} | spec,
    }
