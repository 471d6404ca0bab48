// What the cc1 workload compiles: varied enough to reach much of GCC, and in need of no header.
struct node {
    struct node* children[2];
    long key;
    int height;
};

static int height(const struct node* node) { return node ? node->height : 0; }

static void measure(struct node* node) {
    const int left = height(node->children[0]);
    const int right = height(node->children[1]);
    node->height = 1 + (left > right ? left : right);
}

static struct node* rotate(struct node* node, int side) {
    struct node* top = node->children[side];
    node->children[side] = top->children[!side];
    top->children[!side] = node;
    measure(node);
    measure(top);
    return top;
}

struct node* insert(struct node* root, struct node* leaf) {
    if (!root) return leaf;
    const int side = leaf->key > root->key;
    root->children[side] = insert(root->children[side], leaf);
    measure(root);
    return height(root->children[side]) - height(root->children[!side]) > 1 ? rotate(root, side) : root;
}

void multiply(int size, const double* left, const double* right, double* product) {
    for (int row = 0; row < size; row++) {
        for (int column = 0; column < size; column++) {
            double sum = 0;
            for (int i = 0; i < size; i++) sum += left[row * size + i] * right[i * size + column];
            product[row * size + column] = sum;
        }
    }
}

long evaluate(const char* text) {
    long stack[32] = {0};
    unsigned top = 1;
    for (; *text && top > 0 && top < 31; text++) {
        switch (*text) {
        case '+': top--, stack[top] += stack[top + 1]; break;
        case '-': top--, stack[top] -= stack[top + 1]; break;
        case '*': top--, stack[top] *= stack[top + 1]; break;
        case '%': stack[top] %= 10; break;
        case ' ': stack[++top] = 0; break;
        default: stack[top] = stack[top] * 10 + *text - '0';
        }
    }
    return stack[top];
}
