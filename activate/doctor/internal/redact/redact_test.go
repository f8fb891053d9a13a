package redact

import (
	"strings"
	"testing"
	"unicode/utf8"
)

// random stands for the random part of a token. The tokens are put together here so that no scanner takes them for real.
const random = "a1B2c3D4e5F6g7H8i9J0k1L2m3N4o5P6"

var removed = []struct{ name, text, want string }{
	{"home", `File "/home/kwame/p/x.py"`, `File "/home/USER/p/x.py"`},
	{"a learnt name", "/tmp/kwame-1/x of Kwame in /Users/kwame.", "/tmp/USER-1/x of USER in /Users/USER."},
	{"a name inside a word stays", "/home/ali: invalid alias, ali", "/home/USER: invalid alias, USER"},
	{"WSL", "/mnt/c/Users/Ana Lima/x by Lima", "/mnt/c/Users/USER/x by USER"},
	{"Windows", `C:\\Users\\kwame\\x and c:\users\Bo`, `C:\\Users\\USER\\x and c:\users\USER`},
	{"a sorted home", "/global/homes/k/kwame/x kwame", "/global/homes/USER/USER/x USER"},
	{"scratch", "-L/gpfs/scratch/kwame/lib:/u/ngozi/lib", "-L/gpfs/scratch/USER/lib:/u/USER/lib"},
	{"a home by its contents", "/mnt/disk/lab/kwame/miniconda3/lib", "/mnt/disk/lab/USER/miniconda3/lib"},
	{"other scripts", "/home/józef/x /home/李明/x józef", "/home/USER/x /home/USER/x USER"},
	{"TorchInductor", "/tmp/torchinductor_kwame/a.py", "/tmp/torchinductor_USER/a.py"},
	{"a project of an ordinary user", "/home/user/yolo /home/u/yolo", "/home/USER/yolo /home/USER/yolo"},
	{"a short name", "/home/jd /scratch/jd /scratch/data jd", "/home/USER /scratch/USER /scratch/data jd"},
	{"an ordinary user", "/home/torch/lib/torch/x: import torch", "/home/USER/lib/torch/x: import torch"},

	{"bash", "(base) kwame@orca-7:~/p$ ping orca-7", "(base) USER@HOST1:~/p$ ping HOST1"},
	{"Red Hat", "[kwame@orca p]$ ls", "[USER@HOST1 p]$ ls"},
	{"zsh", "kwame@orca p % ls", "USER@HOST1 p % ls"},
	{"a container", "root@3f2a9c1b7d44:/work# ls /root", "USER@HOST1:/work# ls /root"},
	{"an ordinary host", "nvidia@gpu:~$ nvidia-smi sees no gpu", "USER@HOST1:~$ nvidia-smi sees no gpu"},
	{"ssh", "ssh -p 22 kwame@orca", "ssh -p 22 USER@HOST1"},
	{"ssh to an address", "ssh kwame@10.1.2.3", "ssh USER@IP1"},
	{"a known user's host", "/home/kwame, built by kwame@orca", "/home/USER, built by USER@HOST1"},
	{"mail", "<k.mensah+gpu@lab.example.org>.", "<EMAIL>."},

	{"NCCL", "orca1: orca1:29:44 [4] init.cc:263 NCCL WARN x\norca2:9:9 [0] NCCL INFO y",
		"HOST1: HOST1:29:44 [4] init.cc:263 NCCL WARN x\nHOST2:9:9 [0] NCCL INFO y"},
	{"NCCL on cuda", "cuda:9:9 [0] NCCL WARN on cuda:0", "HOST1:9:9 [0] NCCL WARN on cuda:0"},
	{"syslog", "Mar  5 23:33:35 orca kernel: NVRM: Xid 79", "Mar  5 23:33:35 HOST1 kernel: NVRM: Xid 79"},
	{"the journal", "2025-03-05T23:33:35+0100 orca nv-fabricmanager[9]: x", "2025-03-05T23:33:35+0100 HOST1 nv-fabricmanager[9]: x"},
	{"Open MPI", "[orca:07215] *** Process received signal ***", "[HOST1:07215] *** Process received signal ***"},
	{"UCX", "[orca:3326:0:3326] Caught signal 11", "[HOST1:3326:0:3326] Caught signal 11"},
	{"mpirun", "rank 0 with PID 63 on node orca exited", "rank 0 with PID 63 on node HOST1 exited"},
	{"srun", "srun: error: cn[08-10]: tasks 0-2: Killed\ncn09 is down", "srun: error: HOST1: tasks 0-2: Killed\nHOST2 is down"},
	{"slurmstepd", "*** STEP 12.0 ON cn131 CANCELLED", "*** STEP 12.0 ON HOST1 CANCELLED"},
	{"torchrun", "  host      : orca.lab.example.edu\norca, seal.lab.example.edu", "  host      : HOST1\nHOST1, HOST2"},
	{"TensorFlow", "cuda_diagnostics.cc:176] hostname: orca-06-18", "cuda_diagnostics.cc:176] hostname: HOST1"},
	{"uname", "Linux orca 6.8.0-45-generic #45", "Linux HOST1 6.8.0-45-generic #45"},
	{"Kubernetes", "to w-0.train.ml.svc.cluster.local:29500", "to HOST1:29500"},
	{"kubectl", "Node:   orca/10.1.2.3\nSuccessfully assigned ml/w-0 to seal", "Node:   HOST1/IP1\nSuccessfully assigned ml/w-0 to HOST2"},
	{"mpirun's hosts", "mpirun -H orca:8,seal:8 a", "mpirun -H HOST1:8,HOST2:8 a"},
	{"c10d", "failed to connect to [orca.acme.de]:8000", "failed to connect to [HOST1]:8000"},
	{"a bare site", "pull images.acme.io/a:1 through proxy.acme.com; no images", "pull HOST1/a:1 through HOST2; no images"},
	{"EC2", "on ip-172-31-12-104 today", "on HOST1 today"},

	{"addresses", "192.168.1.20, 172.17.0.2/16 and 192.168.1.20.", "IP1, IP2/16 and IP1."},
	{"a bare private address", "timed out waiting for 10.0.0.5", "timed out waiting for IP1"},
	{"an address like a version", "Using ib0:12.4.5.8<0>; lost 12.4.5.8", "Using ib0:IP1<0>; lost IP1"},
	{"a port", "CUDA worker at 10.3.5.147:29500", "CUDA worker at IP1:29500"},
	{"a variable", "MASTER_ADDR=10.3.0.86 CUDA_HOME=/x", "MASTER_ADDR=IP1 CUDA_HOME=/x"},
	{"IPv6", "enp3s0f0:fe80::52d3:3bff:fe00:706%enp3s0f0 [2001:db8::7]:80", "enp3s0f0:IP1%enp3s0f0 [IP2]:80"},
	{"IPv4 in IPv6", "localGid ::ffff:9.87.4.221", "localGid ::ffff:IP1"},
	{"MAC", "link/ether 02:42:ac:11:00:02 brd", "link/ether MAC brd"},
	{"GPU", "(UUID: GPU-0a1b2c3d-1111-2222-3333-444455556666)", "(UUID: GPU-UUID)"},
	{"serial", "GPU Board Serial Number: 1650123456789", "GPU Board Serial Number: SERIAL"},

	{"login", "https://kwame:p@ss@pypi.org/simple", "https://REDACTED@pypi.org/simple"},
	{"a slash in a password", "https://kwame:pa/ss@pypi.org/simple", "https://REDACTED@pypi.org/simple"},
	{"query", "(https://huggingface.co/a?sig=abc&x=1).", "(https://huggingface.co/a?REDACTED)."},
	{"a private host", "https://pkgs.acme.io:8443/simple: pkgs.acme.io is down", "https://HOST1:8443/simple: HOST1 is down"},
	{"a host that only looks public", "https://pypi.org.acme.io/ https://notpypi.org/", "https://HOST1/ https://HOST2/"},
	{"a list of URLs", "https://pypi.org/a,https://u:p@orca/b", "https://pypi.org/a,https://REDACTED@HOST1/b"},
	{"a bucket", "s3://acme-models/a.pt", "s3://HOST1/a.pt"},
	{"conda", "https://conda.anaconda.org/t/ab-" + random + "/x", "https://conda.anaconda.org/t/REDACTED/x"},
	{"urllib3", "HTTPSConnectionPool(host='pkgs.acme.io', port=443)", "HTTPSConnectionPool(host='HOST1', port=443)"},

	{"tokens", "hf_" + random + " ghp_" + random + " sk-proj-" + random, "REDACTED REDACTED REDACTED"},
	{"AWS", "id AKIA" + strings.ToUpper(random[:16]), "id REDACTED"},
	{"JWT", "got eyJ" + random + ".eyJ" + random + "." + random, "got REDACTED"},
	{"Bearer", "-H 'Authorization: Bearer " + random + "'", "-H 'Authorization: Bearer REDACTED'"},
	{"variables", "WANDB_API_KEY=abc KEY=x PGPASSWORD='a b' N=1", "WANDB_API_KEY=REDACTED KEY=REDACTED PGPASSWORD='REDACTED' N=1"},
	{"JSON", `{"api_key": "abc", "n": 1}`, `{"api_key": "REDACTED", "n": 1}`},
	{"flags", "--token abc --api-key=def --port 80", "--token REDACTED --api-key=REDACTED --port 80"},
	{"a list of arguments", `['serve', '--api-key', 'abc']`, `['serve', '--api-key', 'REDACTED']`},
	{"a learnt secret", "token: " + random + "\nrefused " + random, "token: REDACTED\nrefused REDACTED"},
	{"docker login", "docker login -u me -p abc nvcr.io", "docker login -u me -p REDACTED nvcr.io"},
	{"PEM", "-----BEGIN EC PRIVATE KEY-----\nab+/\ncd==\n-----END", "-----BEGIN EC PRIVATE KEY-----\nREDACTED\n-----END"},
}

func TestRemoves(t *testing.T) {
	for _, c := range removed {
		t.Run(c.name, func(t *testing.T) {
			if got := New(Identity{}).Text(c.text); got != c.want {
				t.Errorf("got  %s\nwant %s", got, c.want)
			}
			if again := New(Identity{}).Text(c.want); again != c.want {
				t.Errorf("a second pass gives %s", again)
			}
		})
	}
}

var kept = []string{
	"CUDA 12.4.127, cuDNN 8.9.2.26, driver 550.54.15, and 9.1.0.70 or 12.4.5.8",
	"nvidia-curand-cu12==10.3.5.147 nvidia_curand-10.4.0.35.dist-info libcurand.so.10.3.5.147",
	"| curand | 10.3.7.77 |\nTensorRT 10.7.0.23\n/opt/tensorrt/10.0.1.6/lib\nupgrade from 8.9.2.26 to 9.1.0.70",
	"curand 10.3.9.90 is too new\n  it was 10.3.9.90",
	"gpuenv add cudnn@8.9.2.26 cublas@12.4.1 opencv-python 4.10.0.84, Windows driver 31.0.15.3623",
	"cuquantum 23.10.0.6, scipy.io torch.nn.net pypi.org",
	"5.15.153.1-microsoft-standard-WSL2, Nsight 2024.1.1.4",
	"127.0.0.1:29500 0.0.0.0:8000 [::1]:80 http://localhost:8000/v1 255.255.255.0",
	"undefined symbol: _ZN3c104cuda9SetDeviceEi, version libcudnn_graph.so.9",
	"memcpy@GLIBC_2.14 cudnnCreate@@libcudnn.so.9 cudaFree@libcudart.so.12 init@libfoo.so x@self.weight f@plt",
	"c10::Error at::cuda::add c10::add std::bad_alloc a::b ::face",
	"NVRM: Xid (PCI:0000:3b:00): 79 at 00000000:3B:00.0, 10de:26b5, 12:34:56.789",
	"CUDA_ERROR_NO_DEVICE CUBLAS_STATUS_NOT_INITIALIZED cudaErrorInsufficientDriver KeyError: 'cuda'",
	"the root cause: a user ran torch on a gpu with cuda:0 under Ubuntu; see nvidia-smi and x86_64",
	"/root/.cache/torch /usr/local/cuda/lib64 /opt/miniconda3/lib /usr/lib/x86_64-linux-gnu /run/user/1000",
	"/srv/detector/.cache/x /opt/homebrew/bin /p/home.py",
	"/p/.venv/lib/python3.12/site-packages/nvidia/cudnn/lib/libcudnn.so.9",
	"max_tokens=512 eos_token='</s>' pad_token_id=0 TOKENIZERS_PARALLELISM=false token=None key=len bypass=1",
	"HF_TOKEN=$HF_TOKEN --token <token> --max-num-batched-tokens 8192 PWD=/p dispatch key: CUDA",
	"unexpected token: else; invalid credentials: see above; flask-sqlalchemy-utilities-extra task-0123456789abcdefgh",
	"https://download.pytorch.org/whl/cu124 https://docs.nvidia.com/cuda/x.html#gpus git@github.com:a/b.git",
	"git+https://github.com/a/b@v1.2#egg=b file:///opt/wheels nvcr.io/nvidia/pytorch:24.05-py3@sha256:0a1b",
	"host: linux-x86_64\n--host=x86_64-linux-gnu\nhost compiler: gcc 13\non this host: the driver is old",
	"[core.py:1234] ERROR [rank0]: x [W socket.cpp:464] [E:onnxruntime:Default] threading.local tf2.python.internal.x",
	"Mar 05 23:33:35 ERROR torch: failed\nINFO 03-05 23:33:35 [cuda.py:220] Using FlashAttention",
	"actions/checkout@v4 user@1000.service [h264_nvenc @ 0x5600] GPU-0 MIG 1g.10gb",
}

func TestKeeps(t *testing.T) {
	identities := []Identity{{}}
	for _, name := range strings.Fields("root user ubuntu nvidia torch a x gpu cuda triton a100 cu124 graph 12") {
		identities = append(identities, Identity{Users: []string{name}, Hosts: []string{name}, Home: "/home/" + name})
	}
	for _, text := range kept {
		for _, identity := range identities {
			if got := New(identity).Text(text); got != text {
				t.Errorf("for %q\ngot  %s\nwant %s", identity.Users, got, text)
				break
			}
		}
	}
}

func TestRemovesAnIdentity(t *testing.T) {
	r := New(Identity{
		Users: []string{"kwame", "Kwame Mensah", "heuristic"}, Home: "/data/lab/k7",
		Hosts: []string{"orca.hpc.acme.io"}, Secrets: []string{"open sesame"},
	})
	for text, want := range map[string]string{
		"/data/lab/k7/p:/data/lab/k7 /data/lab/k70": "~/p:~ /data/lab/k70",
		"Mensah, KWAME and kwame_old":               "USER, USER and USER_old",
		"用户kwame没有权限":                               "用户USER没有权限",
		"orca, orca.hpc.acme.io, seal.hpc.acme.io":  "HOST1, HOST1, HOST2",
		"said open sesame.":                         "said REDACTED.",
		"heuristic ran libcudnn_heuristic.so.9":     "USER ran libcudnn_heuristic.so.9",
		"CUDNN_HEURISTIC_MODE_A _Z1f_heuristic_v":   "CUDNN_HEURISTIC_MODE_A _Z1f_heuristic_v",
		"site-packages/orca/x.py orca==1.8 on orca": "site-packages/orca/x.py orca==1.8 on HOST1",
	} {
		if got := r.Text(text); got != want {
			t.Errorf("got  %s\nwant %s", got, want)
		}
	}
}

func TestOneTextTeachesNothingAboutTheNext(t *testing.T) {
	r := New(Identity{})
	r.Text("/home/kwame")
	if got := r.Text("kwame"); got != "kwame" {
		t.Errorf("got %s", got)
	}
}

// FuzzText wants what is private gone, whatever stands on the lines around it.
func FuzzText(f *testing.F) {
	for _, c := range removed {
		f.Add(c.text)
	}
	for _, text := range kept {
		f.Add(text)
	}
	private := []string{"zqkwame", "zqngozi", "zqorca", "zq-s3cret", "192.168.77.41", "hf_" + random}
	const line = "\nzqkwame ran /home/zqngozi/x on zqorca at 192.168.77.41 with zq-s3cret and hf_" + random + "\n"
	r := New(Identity{Users: []string{"zqkwame"}, Hosts: []string{"zqorca"}, Secrets: []string{"zq-s3cret"}})
	f.Fuzz(func(t *testing.T, around string) {
		got := r.Text(around + line + around)
		if utf8.ValidString(around) && !utf8.ValidString(got) {
			t.Errorf("%q is not UTF-8", got)
		}
		for _, word := range private {
			if strings.Count(got, word) > 2*strings.Count(around, word) {
				t.Errorf("%s is still in %q", word, got)
			}
		}
	})
}
