# shellcheck shell=bash
# A Kubernetes cluster of one machine, from the real programs. Source it after sandbox.sh.
#
# It has no kube-proxy, so a Service's own address leads nowhere. CoreDNS listens on the machine's.

machine_ip=10.200.0.1
api_server=https://$machine_ip:6443
export KUBECONFIG=$SCRATCH/kubeconfig CONTAINERD_ADDRESS=/run/containerd/containerd.sock

start_control_plane() {
    local token
    token=$(openssl rand -hex 16)
    echo "$token,admin,admin,system:masters" >"$SCRATCH/tokens.csv"
    openssl genrsa -out "$SCRATCH/accounts.key" 2048 2>/dev/null
    daemon etcd etcd --data-dir /run/etcd --unsafe-no-fsync
    daemon kube-apiserver kube-apiserver --etcd-servers http://127.0.0.1:2379 \
        --advertise-address "$machine_ip" --cert-dir "$SCRATCH/certificates" \
        --service-cluster-ip-range 10.202.0.0/24 --token-auth-file "$SCRATCH/tokens.csv" \
        --authorization-mode RBAC --disable-admission-plugins ServiceAccount \
        --service-account-issuer "$api_server" --service-account-key-file "$SCRATCH/accounts.key" \
        --service-account-signing-key-file "$SCRATCH/accounts.key" \
        --kubelet-preferred-address-types InternalIP
    {
        kubectl config set-cluster own --server "$api_server" --insecure-skip-tls-verify
        kubectl config set-credentials admin --token "$token"
        kubectl config set-context own --cluster own --user admin
        kubectl config use-context own
    } >/dev/null
    eventually "the API server" kubectl get --raw /readyz

    local program
    for program in kube-controller-manager kube-scheduler; do
        daemon "$program" "$program" --kubeconfig "$KUBECONFIG" --secure-port 0 --leader-elect=false
    done
    printf 'cluster.local {\n bind %s\n kubernetes {\n  kubeconfig %s own\n  ttl 1\n }\n}\n' \
        "$machine_ip" "$KUBECONFIG" >"$SCRATCH/Corefile"
    daemon coredns coredns -conf "$SCRATCH/Corefile"
}

start_containerd() {
    mkdir "$SCRATCH/cni"
    cat >"$SCRATCH/cni/pods.conflist" <<'END'
{"cniVersion": "1.0.0", "name": "pods", "plugins": [{"type": "bridge", "bridge": "pods", "isDefaultGateway": true,
 "hairpinMode": true, "ipam": {"type": "host-local", "subnet": "10.201.0.0/24"}}]}
END
    cat >"$SCRATCH/containerd.toml" <<END
version = 2
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "localhost/pause:latest"
disable_cgroup = true
disable_apparmor = true
restrict_oom_score_adj = true
cni = { bin_dir = "/usr/lib/cni", conf_dir = "$SCRATCH/cni" }
END
    daemon containerd containerd --config "$SCRATCH/containerd.toml"
    eventually "containerd" ctr version

    # This holds a pod's namespaces.
    mkdir "$SCRATCH/pause"
    cp --dereference /usr/bin/catatonit "$SCRATCH/pause"
    printf 'FROM scratch\nCOPY catatonit /\nUSER 65535\nENTRYPOINT ["/catatonit", "-P"]\n' >"$SCRATCH/pause/Dockerfile"
    podman build --quiet --tag pause "$SCRATCH/pause" >/dev/null
    podman tag zpu "docker.io/library/zpu:$(zpu_version)"
    local image
    for image in localhost/pause "docker.io/library/zpu:$(zpu_version)"; do
        podman save --quiet "$image" | ctr --namespace k8s.io images import - >/dev/null
    done
}

# The kubelet would set these on the whole machine. So it sees /proc/sys and the cgroups read-only,
# with files over them that hold what it wants.
exec_kubelet() {
    local setting controller
    mount --bind -o ro /proc/sys /proc/sys
    for setting in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 \
        kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
        echo "${setting#*=}" >"$TMPDIR/$(basename "${setting%=*}")"
        mount --bind -o ro "$TMPDIR/$(basename "${setting%=*}")" "/proc/sys/${setting%=*}"
    done
    umount --recursive /sys/fs/cgroup
    mount -t tmpfs tmpfs /sys/fs/cgroup
    for controller in cpu cpuacct cpuset memory pids; do
        mkdir "/sys/fs/cgroup/$controller"
        mount -t cgroup -o "$controller" cgroup "/sys/fs/cgroup/$controller"
        mount -o remount,bind,ro "/sys/fs/cgroup/$controller"
    done
    exec kubelet "$@"
}

start_kubelet() {
    cat >"$SCRATCH/kubelet.yaml" <<END
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
containerRuntimeEndpoint: unix://$CONTAINERD_ADDRESS
clusterDNS: [$machine_ip]
clusterDomain: cluster.local
resolvConf: ""
authentication: { anonymous: { enabled: true }, webhook: { enabled: false } }
authorization: { mode: AlwaysAllow }
protectKernelDefaults: true
cgroupsPerQOS: false
enforceNodeAllocatable: []
makeIPTablesUtilChains: false
oomScoreAdj: 0
failSwapOn: false
localStorageCapacityIsolation: false
imageGCHighThresholdPercent: 100
evictionHard: { memory.available: 1Mi }
END
    export -f exec_kubelet
    daemon kubelet unshare --mount --propagation unchanged bash -ec 'exec_kubelet "$@"' kubelet \
        --config "$SCRATCH/kubelet.yaml" --kubeconfig "$KUBECONFIG" --node-ip "$machine_ip" \
        --hostname-override machine
    eventually "the kubelet" kubectl wait --timeout 1s --for condition=Ready node/machine
}

# Nothing makes volumes on demand here, so there are a few folders to claim.
add_volumes() {
    local number
    for number in $(seq "$1"); do
        mkdir -p "/var/lib/volumes/$number"
        kubectl apply --filename - >/dev/null <<END
apiVersion: v1
kind: PersistentVolume
metadata: { name: volume-$number }
spec:
  capacity: { storage: 10Gi }
  accessModes: [ReadWriteOnce]
  local: { path: /var/lib/volumes/$number }
  nodeAffinity:
    required:
      nodeSelectorTerms:
        - matchExpressions: [{ key: kubernetes.io/hostname, operator: In, values: [machine] }]
END
    done
}

start_cluster() {
    ip link add machine type veth peer name beyond
    ip address add "$machine_ip/24" dev machine
    ip link set machine up
    ip link set beyond up
    start_control_plane
    start_containerd
    start_kubelet
}
