package redact

import (
	"fmt"
	"maps"
	"net/url"
	"os"
	account "os/user"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// Identity is what is known to be private before a text is read.
type Identity struct {
	Users   []string // login names, and a person's full name
	Home    string
	Hosts   []string // short or full names
	Secrets []string
}

var (
	userVariables = []string{"USER", "LOGNAME", "USERNAME", "SUDO_USER", "SLURM_JOB_USER", "PBS_O_LOGNAME",
		"JUPYTERHUB_USER"}
	// Each may hold a list in Slurm's form. Kubernetes sets HOSTNAME, and a pod's manifest often sets the last four.
	hostVariables = []string{
		"HOSTNAME", "HOST", "MASTER_ADDR", "PBS_O_HOST",
		"SLURMD_NODENAME", "SLURM_SUBMIT_HOST", "SLURM_CLUSTER_NAME", "SLURM_JOB_NODELIST", "SLURM_NODELIST",
		"POD_NAME", "POD_NAMESPACE", "NODE_NAME", "K8S_NODE_NAME",
	}

	secretVariable = pattern(`(?i)(?:TOKEN|SECRET|PASSWORD|PASSWD|PASSPHRASE|APIKEY|CREDENTIALS?|COOKIE` +
		`|(?:^|_)(?:KEY|PASS|PAT|AUTH)|_PWD)(?:$|_)`)
	// notSecretVariable matches a name that is about a secret, such as that of the file that holds one.
	notSecretVariable = pattern(`(?i)_(?:FILE|PATH|DIR|SOCK|URL|URI|TYPE|METHOD|NAME|APPLICATION_CREDENTIALS)$`)
)

// shortestSecret keeps a value such as "1" or "true" from being removed from all of a text.
const shortestSecret = 6

// Local gathers the identity of this user and this machine, whose variables are env. It asks no name server.
func Local(env map[string]string) Identity {
	identity := fromVariables(env)
	if current, err := account.Current(); err == nil {
		identity.Users = append(identity.Users, current.Username, current.Name)
		if identity.Home == "" {
			identity.Home = current.HomeDir
		}
	}
	if name, err := os.Hostname(); err == nil {
		hostsFile, _ := os.ReadFile("/etc/hosts") // a container may have none
		identity.Hosts = append(append(identity.Hosts, name), fullNames(name, string(hostsFile))...)
	}
	identity.Users, identity.Hosts = distinct(identity.Users), distinct(identity.Hosts)
	return identity
}

func fromVariables(env map[string]string) Identity {
	identity := Identity{Home: env["HOME"]}
	if strings.Count(strings.TrimRight(identity.Home, "/"), "/") >= 2 {
		identity.Users = append(identity.Users, filepath.Base(identity.Home))
	}
	for _, name := range userVariables {
		identity.Users = append(identity.Users, env[name])
	}
	for _, name := range hostVariables {
		identity.Hosts = append(identity.Hosts, expandHostList(env[name])...)
	}
	for _, name := range slices.Sorted(maps.Keys(env)) {
		identity.Secrets = append(identity.Secrets, secretsIn(name, env[name])...)
	}
	identity.Users, identity.Hosts = distinct(identity.Users), distinct(identity.Hosts)
	return identity
}

// secretsIn gives a variable's value if its name says that it is a secret, and the password of each URL in it.
func secretsIn(name, value string) []string {
	var secrets []string
	if secretVariable().MatchString(name) && !notSecretVariable().MatchString(name) {
		secrets = append(secrets, value)
	}
	for word := range strings.FieldsSeq(value) {
		if location, err := url.Parse(word); err == nil {
			password, _ := location.User.Password()
			secrets = append(secrets, password)
		}
	}
	return slices.DeleteFunc(secrets, func(s string) bool {
		return len(s) < shortestSecret || ordinaryWords()[strings.ToLower(s)]
	})
}

// fullNames gives a host's full names from the text of /etc/hosts.
func fullNames(name, hostsFile string) []string {
	return slices.DeleteFunc(strings.Fields(hostsFile), func(word string) bool {
		return !strings.HasPrefix(word, name+".")
	})
}

func distinct(names []string) []string {
	slices.Sort(names)
	return slices.DeleteFunc(slices.Compact(names), func(name string) bool { return name == "" })
}

var (
	hostListEntry = pattern(`(?:[^,\[\]]|\[[^\]]*\])+`)
	hostRange     = pattern(`\[([^\]]*)\]`)
)

// mostHosts bounds the expansion of a list.
const mostHosts = 10000

// expandHostList expands a list in Slurm's form, such as "login,gpu[01-03,07]".
func expandHostList(list string) []string {
	var hosts []string
	pending := hostListEntry().FindAllString(list, -1)
	for made := 0; len(pending) > 0; pending = pending[1:] {
		entry := pending[0]
		m := hostRange().FindStringSubmatchIndex(entry)
		if m == nil {
			hosts = append(hosts, entry)
			continue
		}
		for numbers := range strings.SplitSeq(entry[m[2]:m[3]], ",") {
			low, high, isRange := strings.Cut(numbers, "-")
			if !isRange {
				high = low
			}
			first, _ := strconv.Atoi(low) // a malformed range gives one name that nothing has
			last, _ := strconv.Atoi(high)
			for n := first; n <= last && made < mostHosts; n++ {
				pending = append(pending, fmt.Sprintf("%s%0*d%s", entry[:m[0]], len(low), n, entry[m[1]:]))
				made++
			}
		}
	}
	return hosts
}
