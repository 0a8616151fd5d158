# Fill in a copy, and keep it out of version control. The daemon refuses to start on these placeholders.
apiVersion: v1
kind: Secret
metadata:
  name: geomd
stringData:
  token: |
    # TOKEN or NAME:TOKEN on each line, with a token such as the output of: openssl rand -hex 32
  tls.crt: |
    A PEM certificate chain for *.geomd.NAMESPACE.svc
  tls.key: |
    Its private key
