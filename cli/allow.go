package cli

import (
	"gpuenv/activate/project"
)

func allowCommand() command {
	return command{
		name:    "allow",
		summary: "trust this project",
		about: `Lets the shell hook activate the project, and lets gpuenv redirect the wheels of
the Python environment that it uses now, even outside the project. Permission
is kept by real path, and lapses when the project's sources or its venv entry change.`,
		examples: []string{"gpuenv allow"},
		run:      runAllow,
	}
}

func denyCommand() command {
	return command{
		name:     "deny",
		summary:  "take back what allow gave",
		about:    `Redirects that were made already stay until you run restore.`,
		examples: []string{"gpuenv deny"},
		run:      runDeny,
	}
}

func runAllow(c *call) error {
	p, err := project.OpenUntrusted(c.settings)
	if err != nil {
		return err
	}
	var prefix string
	if env := p.Python(); env != nil {
		prefix = env.Prefix
	}
	if err := p.Allow(prefix); err != nil {
		return err
	}
	c.settings.Report.Info("Allowed %s", p.Root)
	for _, source := range p.Sources() {
		c.settings.Report.Info("  it downloads from %s", source)
	}
	if prefix != "" {
		c.settings.Report.Info("  it may redirect NVIDIA's wheels in %s", prefix)
	}
	return nil
}

func runDeny(c *call) error {
	root, err := project.Find(c.settings)
	if err != nil {
		return err
	}
	if err := project.Deny(c.settings, root); err != nil {
		return err
	}
	c.settings.Report.Info("Denied %s", root)
	return nil
}
