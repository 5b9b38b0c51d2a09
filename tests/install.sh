# Shared by tests/run and tests/bench. Source it from the root of the repository.

TOOLS=${CARGO_TARGET_DIR:-$PWD/target}/tools

# Each is a Debian package and, after the colon, a command that it provides.
TEST_PACKAGES=(
    shellcheck:shellcheck git:git python3:python3 python3-venv: npm:npm iproute2:ip procps:ps xvfb:Xvfb xdotool:xdotool xclip:xclip x11-xkb-utils:setxkbmap
    dbus-daemon:dbus-daemon dbus-bin:dbus-monitor zsh:zsh fish:fish dash:dash tmux:tmux openssh-server:sshd openssh-client:ssh
    direnv:direnv git-lfs:git-lfs git-crypt:git-crypt pre-commit:pre-commit weston:weston faketime:faketime jq:jq gh:gh curl:curl desktop-file-utils:desktop-file-validate
    libx11-xcb1: libxcursor1: libxi6: libxkbcommon-x11-0: libfontconfig1: libvulkan1: mesa-vulkan-drivers:
)

install_packages() {
    local entry package command missing=() root=()
    for entry in "$@"; do
        package=${entry%:*} command=${entry#*:}
        if [[ -n $command ]]; then
            PATH=$PATH:/usr/sbin command -v "$command" >/dev/null || missing+=("$package")
        elif command -v dpkg-query >/dev/null; then
            [[ $(dpkg-query -Wf '${db:Status-Status}' "$package" 2>/dev/null) == installed* ]] || missing+=("$package")
        fi
    done
    ((${#missing[@]})) || return 0
    if ! command -v apt-get >/dev/null; then
        echo "Install what Debian calls: ${missing[*]}. The window also needs a Vulkan driver." >&2
        return 1
    fi
    ((EUID == 0)) || root=(sudo)
    "${root[@]}" apt-get update -qq
    "${root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}"
}

# Sets FOLDER to where these npm packages are, and installs them unless they are there.
install_npm() {
    FOLDER=$TOOLS/$(printf '%s' "$*" | tr -c 'a-z0-9.' -)
    [[ -e $FOLDER/installed ]] && return
    npm install --prefix "$FOLDER" --ignore-scripts --no-audit --no-fund --loglevel error "$@"
    touch "$FOLDER/installed"
}

# The same for Python packages, in a virtual environment.
install_pip() {
    FOLDER=$TOOLS/$(printf '%s' "$*" | tr -c 'a-z0-9.' -)
    [[ -e $FOLDER/installed ]] && return
    python3 -m venv "$FOLDER"
    "$FOLDER/bin/pip" install --quiet --disable-pip-version-check "$@"
    touch "$FOLDER/installed"
}

# The same for a package of conda-forge.
install_conda() {
    FOLDER=$TOOLS/$(printf '%s' "$*" | tr -c 'a-z0-9.' -)
    [[ -e $FOLDER/installed ]] && return
    micromamba create --yes --quiet --prefix "$FOLDER" --channel conda-forge "$@"
    touch "$FOLDER/installed"
}

# Each npm program is in the package for this platform.
install_agents() {
    link_agent() { ln -sf "$2" "$TOOLS/agents/$1"; }
    mkdir -p "$TOOLS/agents"
    install_npm @anthropic-ai/claude-code@2.1.358
    link_agent claude "$FOLDER"/node_modules/@anthropic-ai/claude-code-*/claude
    install_npm @openai/codex@0.177.3
    link_agent codex "$FOLDER"/node_modules/@openai/codex-*/vendor/*/bin/codex
    install_npm opencode-ai@1.19.5
    link_agent opencode "$FOLDER"/node_modules/opencode-*-*/bin/opencode
    install_npm @google/gemini-cli@0.72.0
    link_agent gemini "$FOLDER/node_modules/.bin/gemini"
    install_npm @opencode/cli@2.2.5
    local builds=("$FOLDER"/node_modules/@opencode/cli-*/bin/opencode)
    link_agent opencode2 "$(printf '%s\n' "${builds[@]}" | grep -Ev -- '-(musl|baseline)/')"
    install_npm @earendil-works/pi-coding-agent@1.11.0
    link_agent pi "$FOLDER/node_modules/.bin/pi"
    install_npm @github/copilot@1.0.102
    link_agent copilot "$FOLDER"/node_modules/@github/copilot-*/copilot
    install_npm @moonshot-ai/kimi-code@2.1.0
    link_agent kimi "$FOLDER/node_modules/.bin/kimi"
    install_conda nodejs=22
    link_agent node "$FOLDER/bin/node"
    if [[ -n ${BRIDGEVIEW_TEST_ALL_AGENTS-} ]]; then
        install_npm @qwen-code/qwen-code@0.24.4
        link_agent qwen "$FOLDER/node_modules/.bin/qwen"
        install_npm cline@3.0.76
        link_agent cline "$FOLDER"/node_modules/@cline/cli-*/bin/cline
        install_conda python=3.12
        PATH=$FOLDER/bin:$PATH install_pip mistral-vibe==3.0.2
        link_agent vibe-acp "$FOLDER/bin/vibe-acp"
    fi
    install_pip hermes-agent==0.19.0
    link_agent hermes "$FOLDER/bin/hermes"
    export BRIDGEVIEW_TEST_AGENTS=$TOOLS/agents
}

# Reftable repositories need git 2.45, which is newer than Debian 12's.
install_new_git() {
    BRIDGEVIEW_TEST_NEW_GIT=$(command -v git)
    if [[ $(git init -h 2>&1) != *ref-format* ]]; then
        BRIDGEVIEW_TEST_NEW_GIT=$TOOLS/git/bin/git
        [[ -x $BRIDGEVIEW_TEST_NEW_GIT ]] || micromamba create --yes --quiet --prefix "$TOOLS/git" --channel conda-forge 'git>=2.45' || {
            echo "Put git 2.45 or later on the PATH, or micromamba to install it." >&2
            return 1
        }
    fi
    export BRIDGEVIEW_TEST_NEW_GIT
}

install_ntfy() {
    [[ -x $TOOLS/ntfy/bin/ntfy ]] || micromamba create --yes --quiet --prefix "$TOOLS/ntfy" --channel conda-forge ntfy=2.21.0
    export BRIDGEVIEW_TEST_NTFY=$TOOLS/ntfy/bin/ntfy
}

# The mock of GitHub checks each query against GitHub's own schema. Debian's `gh` is among the packages, as an old one.
install_github() {
    [[ -x $TOOLS/gh/bin/gh ]] || micromamba create --yes --quiet --prefix "$TOOLS/gh" --channel conda-forge gh=2.102.0
    install_npm @octokit/graphql-schema@16.0.0 graphql@16.11.0
    export BRIDGEVIEW_TEST_GH=$TOOLS/gh/bin/gh BRIDGEVIEW_TEST_GITHUB_PACKAGES=$FOLDER
}

# The JavaScript plugins are checked beside the types of the APIs that they use.
check_plugins() {
    shellcheck assets/demo/agent.sh packaging/release tests/installs
    install_pip ruff==0.14.4 mypy==1.18.2
    "$FOLDER/bin/ruff" check --no-cache app/providers/src tests/mocks/fake_acp.py tests/mocks/fake_hermes.py
    "$FOLDER/bin/mypy" --strict --cache-dir "$FOLDER/cache" app/providers/src/*/*.py
    npm_config_omit=optional npm_config_legacy_peer_deps=true install_npm \
        typescript@5.9.3 eslint@9.39.1 @eslint/js@9.39.1 @types/node@20.19.9 @opencode-ai/plugin@1.19.3 \
        @opencode/plugin@2.3.0 @earendil-works/pi-coding-agent@1.11.0 @github/copilot-sdk@1.0.34
    rm -rf "$FOLDER/app"
    tar -cf - app/providers/src/*/*.mjs | tar -xf - -C "$FOLDER"
    cp tests/mocks/mock_github.mjs "$FOLDER"
    (
        cd "$FOLDER"
        echo 'import js from "@eslint/js"; export default [js.configs.recommended];' >eslint.config.mjs
        node_modules/.bin/eslint --max-warnings 0 --global AbortController app
        node_modules/.bin/eslint --max-warnings 0 --global Buffer,process mock_github.mjs
        node_modules/.bin/tsc --noEmit --allowJs --checkJs --strict --skipLibCheck --target es2023 \
            --module preserve --moduleResolution bundler --types node app/providers/src/*/*.mjs
    )
}

# Runs a command with loopback as its only network, where such a namespace can be made.
isolated() {
    local unshare=(unshare --net)
    ((EUID == 0)) || unshare+=(--map-root-user)
    # As root, sshd needs this folder, which only its service makes.
    ((EUID != 0)) || mkdir -p /run/sshd
    if "${unshare[@]}" true 2>/dev/null; then
        "${unshare[@]}" sh -c 'PATH=$PATH:/usr/sbin ip link set lo up && exec "$@"' sh "$@"
    else
        echo "No network namespace can be made here. Agent CLIs still get only a mock's address." >&2
        "$@"
    fi
}
