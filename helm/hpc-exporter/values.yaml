# Every value whose name ends in Secret or ConfigMap names an existing one in the release's namespace.

image:
  repository: "" # required: where you pushed the image built from the Dockerfile
  tag: "" # default: the chart's appVersion
  digest: "" # sha256:...; overrides the tag
  pullPolicy: IfNotPresent
imagePullSecrets: []

demo: false # serve the recordings in the package

slurm:
  # munge: Slurm's commands, with munge. token: the commands, with a JWT. rest: slurmrestd.
  # none: Work Queue alone.
  mode: none
  conf: "" # munge and token: the text of slurm.conf; or
  confConfigMap: "" # a ConfigMap with slurm.conf and the files that it includes
  # munge and token: a ConfigMap whose key passwd gives the cluster's users. Else they show as numbers.
  passwdConfigMap: ""
  munge:
    keySecret: "" # key munge.key: the pod runs its own munged; or
    hostFolder: "" # the node's socket folder, /run/munge, which restricted pod security forbids
  tokenSecret: "" # token and rest: key token
  restUrl: "" # rest
  caSecret: "" # rest: key ca.crt, which signed slurmrestd's certificate

workqueue:
  enabled: true # false leaves out the rules and dashboards of Work Queue and TaskVine
  catalogs: [] # HOST:PORT
  managers: [] # HOST:PORT, served at /metrics
  probeManagers: [] # HOST:PORT, served at /probe, each as a target of its own
  passwordSecret: "" # key password

# Any other setting, as in --config.file. The values above override it.
# Each entry of its `clusters` is a /probe target; extraVolumes can hold their files.
config: {}

web:
  tlsSecret: "" # keys tls.crt and tls.key, mounted in /etc/hpc-exporter/tls
  clientCASecret: "" # key ca.crt, mounted in /etc/hpc-exporter/client-ca: demands client certificates
  clientAllowedSans: []
  users: {} # name: bcrypt hash
  configSecret: "" # key web.yml: a whole web configuration, instead of the one made from the above

service:
  type: ClusterIP
  port: 9341
  annotations: {}

scrapeJob: hpc-exporter # the `job` label: the ServiceMonitor sets it, rules and dashboards select it

serviceMonitor:
  enabled: false
  labels: {}
  interval: 30s
  scrapeTimeout: 25s
  cluster: "" # the `cluster` label of /metrics
  basicAuthSecret: "" # keys username and password
  clientCertSecret: "" # keys tls.crt and tls.key
  # Default, with web.tlsSecret: trust its ca.crt, and expect the name SERVICE.NAMESPACE.svc.
  tlsConfig: {}
  relabelings: []
  metricRelabelings: []

prometheusRule:
  enabled: false
  labels: {} # of the PrometheusRule itself
  optional: [] # names of files in prometheus/optional, without .yml
  disabled: [] # names of alerts, such as SlurmLongWait
  thresholds: {} # such as {idle_job_for: 3h, lost_node_share: 0.1}; docs/operator/alerts.md lists them
  # `thresholds` and `disabled` for single partitions, such as {gpu: {thresholds: {long_wait: 7d}}}
  partitions: {}
  alertLabels: {} # added to every alert, such as {team: hpc}
  # Where people open these, such as {grafana: "https://grafana.example.org"}. The names are
  # exporter, grafana and runbook, and "" leaves that link out.
  links: {}

dashboards:
  enabled: false
  labels:
    grafana_dashboard: "1"
  annotations: {}

networkPolicy:
  enabled: false
  from: [] # who may scrape, as NetworkPolicy peers. Default: the release's namespace
  egress: [] # NetworkPolicy rules; DNS is added. Default: no limit

# A PersistentVolumeClaim for --state.directory. With it, a new pod loses no job's ending or hours.
# Without it, the state outlasts a restart of the container, but not the pod.
stateClaim: ""

replicaCount: 1 # each replica adds its own load on Slurm

resources:
  requests: { cpu: 100m, memory: 256Mi }
  limits: { memory: 1Gi }
mungeResources:
  requests: { cpu: 10m, memory: 16Mi }
  limits: { memory: 128Mi }

# With munge, runAsUser is the account that Slurm sees.
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
  seccompProfile: { type: RuntimeDefault }
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: { drop: [ALL] }

fullnameOverride: ""
podAnnotations: {}
podLabels: {}
priorityClassName: ""
nodeSelector: {}
affinity: {}
tolerations: []
hostAliases: []
extraVolumes: []
extraVolumeMounts: []
