# Handles and jobs belong to one daemon, so each has its own name and volume: https://geomd-0.geomd.NAMESPACE.svc:7340
apiVersion: v1
kind: Service
metadata:
  name: geomd
spec:
  clusterIP: None
  selector: {app.kubernetes.io/name: geomd}
  ports:
    - {name: https, port: 7340}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: geomd
spec:
  serviceName: geomd
  replicas: 1
  selector:
    matchLabels: {app.kubernetes.io/name: geomd}
  template:
    metadata:
      labels: {app.kubernetes.io/name: geomd}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false # they would add GEOMD_* variables
      terminationGracePeriodSeconds: 40 # longer than the daemon's --grace
      tolerations:
        - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
      securityContext:
        runAsNonRoot: true
        fsGroup: 7340
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: geomd
          image: geomd:cuda # as pushed to your registry
          env:
            - {name: GEOMD_TOKEN_FILE, value: /run/secrets/geomd/token}
            - {name: GEOMD_TLS_CERT, value: /run/secrets/geomd/tls.crt}
            - {name: GEOMD_TLS_KEY, value: /run/secrets/geomd/tls.key}
            - {name: OMP_NUM_THREADS, value: "4"}
          ports:
            - {name: https, containerPort: 7340}
          resources:
            requests: {cpu: "4", memory: 16Gi}
            limits: {memory: 16Gi, nvidia.com/gpu: 1}
          startupProbe:
            httpGet: {path: /healthz, port: https, scheme: HTTPS}
            periodSeconds: 2
            failureThreshold: 90
          # Patient enough for the daemon to restart itself after a device fault.
          livenessProbe:
            httpGet: {path: /healthz, port: https, scheme: HTTPS}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: https, scheme: HTTPS}
            periodSeconds: 5
            timeoutSeconds: 5
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: state, mountPath: /var/lib/geomd}
            - {name: secret, mountPath: /run/secrets/geomd, readOnly: true}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: secret
          secret: {secretName: geomd, defaultMode: 0440}
        - name: tmp
          emptyDir: {}
  volumeClaimTemplates:
    - metadata:
        name: state
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 100Gi}
