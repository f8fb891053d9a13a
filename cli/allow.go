package cli

import (
	"github.com/urfave/cli/v2"

	"gpuenv/activate/project"
	"gpuenv/resolver/problem"
)

func allowCommand() command {
	return command{
		name:    "allow",
		summary: "trust this project",
		about: `Gives the permissions that the options name, or all three if none is named, and
says each. Those given before stay. Permission is kept by real path, and lapses
when the project's sources or its venv entry change.`,
		examples: []string{"gpuenv allow", "gpuenv allow --hook", "gpuenv allow --edit --sources"},
		flags: []cli.Flag{
			toggle("hook", "let the shell hook activate the project, and trust its manifest if another user owns it"),
			toggle("edit", "let gpuenv install, and redirect wheels, in the Python environment "+
				"that the project uses now, even outside it"),
			toggle("sources", "send your logins to the sources that the project names, even over plain http, "+
				"and let lock ask its Python indexes"),
		},
		writesHome: true,
		run:        runAllow,
	}
}

func denyCommand() command {
	return command{
		name:    "deny",
		summary: "take back what allow gave",
		about: `Takes back the permissions that the options name, or all three if none is named.
Redirects that were made already stay until you run restore.`,
		examples: []string{"gpuenv deny", "gpuenv deny --edit"},
		flags: []cli.Flag{
			toggle("hook", "keep the shell hook from activating the project, "+
				"and distrust its manifest if another user owns it"),
			toggle("edit", "redirect no wheels in any Python environment outside the project"),
			toggle("sources", "send no login over plain http to the sources that the project names"),
		},
		writesHome: true,
		run:        runDeny,
	}
}

// permissions gives those that the options name, or all of them.
func (c *call) permissions() project.Permissions {
	if !c.options.IsSet("hook") && !c.options.IsSet("edit") && !c.options.IsSet("sources") {
		return project.Permissions{Hook: true, Edit: true, Sources: true}
	}
	return project.Permissions{
		Hook: c.options.Bool("hook"), Edit: c.options.Bool("edit"), Sources: c.options.Bool("sources"),
	}
}

func runAllow(c *call) error {
	p, err := project.OpenUntrusted(c.settings)
	if err != nil {
		return err
	}
	given := c.permissions()
	var prefix string
	if env := p.Python(); env != nil && given.Edit {
		prefix = env.Prefix
	}
	if c.options.Bool("edit") && prefix == "" {
		return problem.Refused("--edit: the project uses no Python environment now").
			Hint("activate the one that gpuenv may edit, then run the command again")
	}
	if err := p.Permit(given, prefix); err != nil {
		return err
	}
	say := c.settings.Report
	say.Info("Allowed %s", p.Root)
	if given.Hook {
		say.Info("  --hook: the shell hook may activate it, and its manifest is trusted whoever owns it")
	}
	if prefix != "" {
		say.Info("  --edit: it may redirect NVIDIA's wheels in %s", prefix)
	}
	sources := p.Sources()
	indexes := p.PythonIndexes()
	if given.Sources && len(sources)+len(indexes) == 0 {
		say.Info("  --sources: it names no source that could get your logins")
	} else if given.Sources {
		say.Info("  --sources: your logins may go to its sources, even over plain http")
	}
	for _, source := range sources {
		say.Info("  it downloads from %s", source)
	}
	for _, index := range indexes {
		if given.Sources {
			say.Info("  `gpuenv lock` may ask %s, which its dependency files name", index)
		}
	}
	return nil
}

func runDeny(c *call) error {
	root, err := project.Find(c.settings)
	if err != nil {
		return err
	}
	taken := c.permissions()
	if err := project.Revoke(c.settings, root, taken); err != nil {
		return err
	}
	say := c.settings.Report
	say.Info("Denied %s", root)
	if taken.Hook {
		say.Info("  --hook: the shell hook does not activate it")
	}
	if taken.Edit {
		say.Info("  --edit: it may not redirect wheels outside its own folder")
	}
	if taken.Sources {
		say.Info("  --sources: no login goes to its sources over plain http")
	}
	return nil
}
