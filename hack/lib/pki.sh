# shellcheck shell=bash
# Keys and certificates in CLUSTER_DIR/pki. All are P-256, which takes no time to generate.
# Needs processes.sh.

# create_authority NAME
create_authority() {
  create_key "$1"
  openssl req -new -x509 -days 365 -config <(request_config) -subj "/CN=plimsoll-$1" \
    -key "$CLUSTER_DIR/pki/$1.key" -out "$CLUSTER_DIR/pki/$1.crt" -addext subjectKeyIdentifier=hash \
    -addext basicConstraints=critical,CA:TRUE -addext keyUsage=critical,keyCertSign
}

# issue_server_certificate NAME ALTERNATIVE_NAMES
issue_server_certificate() {
  issue_certificate "$1" ca "/CN=$1" extendedKeyUsage=serverAuth "subjectAltName=$2"
}

# issue_client_certificate NAME AUTHORITY SUBJECT
issue_client_certificate() { issue_certificate "$@" extendedKeyUsage=clientAuth; }

# issue_certificate NAME AUTHORITY SUBJECT EXTENSION...
issue_certificate() {
  local name=$1 authority=$CLUSTER_DIR/pki/$2 subject=$3
  shift 3
  create_key "$name"
  openssl req -new -config <(request_config) -key "$CLUSTER_DIR/pki/$name.key" -subj "$subject" |
    openssl x509 -req -days 365 -CA "$authority.crt" -CAkey "$authority.key" \
      -set_serial "0x$(openssl rand -hex 16)" -out "$CLUSTER_DIR/pki/$name.crt" \
      -extfile <(printf '%s\n' basicConstraints=critical,CA:FALSE keyUsage=critical,digitalSignature \
        authorityKeyIdentifier=keyid "$@") 2>>"$CLUSTER_DIR/logs/openssl.log" ||
    give_up "openssl could not issue the certificate $name" openssl
}

# create_key NAME
create_key() {
  openssl genpkey -algorithm EC -pkeyopt ec_paramgen_curve:P-256 -out "$CLUSTER_DIR/pki/$1.key"
}

# Stands in for the system's openssl.cnf, whose default extensions vary.
request_config() { printf '[req]\ndistinguished_name=name\n[name]\n'; }
