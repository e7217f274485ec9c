# Shunter in one pod, with its data on a volume. Apply rbac.yaml first, and name your own build of
# the Dockerfile as the image. docs/kubernetes.md has the rest.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: shunter-data
  namespace: shunter
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests: {storage: 20Gi}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: shunter
  namespace: shunter
spec:
  replicas: 1
  strategy: {type: Recreate}  # One pod at a time may have the database.
  selector:
    matchLabels: {app.kubernetes.io/name: shunter}
  template:
    metadata:
      labels: {app.kubernetes.io/name: shunter}
    spec:
      serviceAccountName: shunter
      enableServiceLinks: false  # The Service's own variables would begin with SHUNTER_.
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch  # Or each start would open the secrets to the group.
        seccompProfile: {type: RuntimeDefault}
      initContainers:
        - name: setup
          image: &image shunter:local
          command: [shunter, setup]
          env: &settings
            - {name: SHUNTER_HOME, value: /var/lib/shunter/home}
            - {name: SHUNTER_ALLOWED_HOSTS, value: shunter.shunter.svc}
          volumeMounts: &data
            - {name: data, mountPath: /var/lib/shunter}
          securityContext: &restricted
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
      containers:
        # No node worker runs here: its jobs could read the service account's token.
        - name: shunter
          image: *image
          command: [shunter, serve, web, cycles, forecasts, background, benchmarks, slurm, kubernetes, notifications, beat, --host, 0.0.0.0]
          env: *settings
          volumeMounts: *data
          securityContext: *restricted
          ports:
            - {name: http, containerPort: 8000}
          resources:
            requests: {cpu: 500m, memory: 1Gi}
          readinessProbe:
            httpGet:
              path: /healthz
              port: http
              httpHeaders: [{name: Host, value: localhost}]
      volumes:
        - name: data
          persistentVolumeClaim: {claimName: shunter-data}
---
apiVersion: v1
kind: Service
metadata:
  name: shunter
  namespace: shunter
spec:
  selector: {app.kubernetes.io/name: shunter}
  ports:
    - {name: http, port: 8000, targetPort: http}
