{{- if and .Values.postgres.standby (not .Values.postgres.url) }}{{ fail "postgres.standby needs a postgres.url" }}{{ end -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ .Release.Name | quote }}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ .Release.Name | quote }}
spec:
  replicas: {{ .Values.postgres.standby | ternary 2 1 }}
  podManagementPolicy: Parallel
  serviceName: {{ .Release.Name }}-servers
  selector:
    matchLabels: {{- include "dunlin.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "dunlin.selector" . | nindent 8 }}
      annotations:
        # So that an upgrade which changes the pool restarts the server.
        checksum/pool: {{ include "dunlin.pool" . | sha256sum }}
    spec:
      serviceAccountName: {{ .Release.Name | quote }}
      automountServiceAccountToken: {{ .Values.pool.enabled }}
      enableServiceLinks: false
      imagePullSecrets: {{ toJson .Values.imagePullSecrets }}
      securityContext:
        runAsUser: 7440
        runAsGroup: 7440
        runAsNonRoot: true
        fsGroup: 7440
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: { type: RuntimeDefault }
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels: {{- include "dunlin.selector" . | nindent 20 }}
      containers:
        - name: server
          image: {{ include "dunlin.image" . | quote }}
          command: [dunlin]
          args:
            - server
            - --no-worker
            - --listen=0.0.0.0:7440
            - --set=server.address=$(POD).{{ .Release.Name }}-servers.{{ .Release.Namespace }}.svc:7440
            {{- with .Values.postgres.url }}
            - {{ printf "--store=%s" . | replace "$" "$$" | quote }}
            {{- end }}
            {{- if .Values.pool.enabled }}
            - --pool=/run/dunlin-pool/pool.json
            {{- end }}
            {{- range $key, $value := .Values.server.settings }}
            - {{ printf "--set=%s=%s" $key (include "dunlin.value" $value) | replace "$" "$$" | quote }}
            {{- end }}
          env:
            - { name: DUNLIN_HOME, value: /var/lib/dunlin }
            - { name: POD, valueFrom: { fieldRef: { fieldPath: metadata.name } } }
            {{- with .Values.postgres.secret }}
            - { name: PGPASSWORD, valueFrom: { secretKeyRef: { name: {{ quote . }}, key: password } } }
            {{- end }}
          ports:
            - { name: dunlin, containerPort: 7440 }
          readinessProbe:
            httpGet: { path: /readyz, port: dunlin, scheme: HTTPS }
          resources: {{ toJson .Values.server.resources }}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: home, mountPath: /var/lib/dunlin }
            {{- if .Values.pool.enabled }}
            - { name: pool, mountPath: /run/dunlin-pool }
      volumes:
        - { name: pool, configMap: { name: {{ .Release.Name }}-pool } }
            {{- end }}
  volumeClaimTemplates:
    - metadata:
        name: home
      spec:
        accessModes: [ReadWriteOnce]
        storageClassName: {{ toJson .Values.server.storageClassName }}
        resources:
          requests: { storage: {{ .Values.server.storage }} }
